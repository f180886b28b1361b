"""What Charloom is measured against."""
