from halpnorm.cli.app import main

main()
