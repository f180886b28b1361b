"""What a person types or imports: the command line, the client and the launcher."""
