"""`search_web`, on SearXNG or DeepSeek."""
