from charloom.cli.app import main

main()
