"""Hiding frames, predicting them and scoring the predictions."""

import sys
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    """Importing this package binds `slowmo.bench`, which users call as a function."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from slowmo.bench.job import bench

        return bench(*args, **kwargs)


sys.modules[__name__].__class__ = _CallablePackage
