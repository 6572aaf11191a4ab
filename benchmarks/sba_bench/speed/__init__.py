"""`sba-bench`: text in to vector out, beside what a user might choose in our place."""
