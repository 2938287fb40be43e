"""What a request to a model costs, by the operator's file or by the genai-prices library."""
