"""The same projects and steps on Docker Compose and on berth."""
