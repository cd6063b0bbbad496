"""Compiling LLVM IR for this processor, and keeping the machine code on disk."""

import functools
import hashlib
import os
import platform
from contextlib import suppress
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding

from slowmo.paths import cache_folder

NAME = "KERNEL"
"""What the IR calls its one function."""
_CHECKSUM_BYTES = 32


class Target(NamedTuple):
    cpu: str
    features: frozenset[str]


@functools.cache
def target() -> Target:
    try:
        features = frozenset(name for name, on in binding.get_host_cpu_features().items() if on)
    except RuntimeError:  # LLVM can't list them on every system, and then goes by the name.
        features = frozenset()
    return Target(binding.get_host_cpu_name(), features)


def has(feature: str) -> bool:
    return feature in target().features


@functools.cache
def _machine(cpu: Target) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    features = ",".join(f"+{name}" for name in sorted(cpu.features))
    if platform.machine() in ("x86_64", "AMD64") and "avx" not in cpu.features:
        features += ",-avx"  # A virtual machine may hide what its processor's name implies.
    elif platform.machine() in ("x86_64", "AMD64") and "avx512f" not in cpu.features:
        features += ",-avx512f"
    native = binding.Target.from_triple(binding.get_process_triple())
    return native.create_target_machine(cpu.cpu, features.lstrip(","), opt=2, jit=True)


@functools.cache
def _loader() -> Any:
    machine = _machine.__wrapped__(target())  # The loader takes it over.
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)


def _compiled(ir: str) -> bytes:
    machine, module = _machine(target()), binding.parse_assembly(ir)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(1))
    # The code is vectorised already, and the standard passes would triple the wait.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, builder)
    return bytes(machine.emit_object(module))


def _machine_code(ir: str, name: str) -> bytes:
    file = cache_folder() / "kernels" / name
    with suppress(OSError):
        stored = file.read_bytes()
        if hashlib.sha256(code := stored[_CHECKSUM_BYTES:]).digest() == stored[:_CHECKSUM_BYTES]:
            return code
    code = _compiled(ir)
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(hashlib.sha256(code).digest() + code)
    return code


@functools.cache
def _loaded(ir: str, cpu: Target) -> int:
    key = repr((ir, cpu.cpu, sorted(cpu.features), llvmlite.__version__, os.name))
    name = "k" + hashlib.sha256(key.encode()).hexdigest()[:32]
    code = _machine_code(ir.replace(NAME, name), name)
    _loader().add_object_file(binding.ObjectFileRef.from_data(code))
    _loader().finalize_object()
    return int(_loader().get_function_address(name))


def address_of(ir: str) -> int:
    """Of the compiled function. One thread at a time may call this."""
    return _loaded(ir, target())
