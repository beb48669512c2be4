"""What users do with a store beside running the job. These may call any step."""
