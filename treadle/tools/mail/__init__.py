"""`send_email`, over SMTP."""
