"""Free text: its terms, and the vocabulary that is clustered on."""
