"""Text in, model out. Knows nothing of HTTP, queues, SQL or settings."""
