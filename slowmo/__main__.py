from slowmo.cli.app import main

main()
