from llmcassette.cli import main

main()
