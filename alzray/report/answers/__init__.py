"""What the report says in sentences: each question's verdicts, the findings, and why fits failed."""
