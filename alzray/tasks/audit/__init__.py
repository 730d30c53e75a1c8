"""The measures of the audit, for each kind of label. `plan/audit.py` is the procedure."""
