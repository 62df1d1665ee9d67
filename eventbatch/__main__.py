from eventbatch.cli import main

main()
