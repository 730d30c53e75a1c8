"""Files → Cohort."""
