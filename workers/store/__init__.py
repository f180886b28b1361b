"""Everything that is kept: rows in SQL, and blobs in a folder or a bucket."""
