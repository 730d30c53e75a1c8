"""Raw T1 scans to slices in MNI space, with quality control."""
