"""The job system: the SQL row is the truth, and a Celery message only wakes a worker."""
