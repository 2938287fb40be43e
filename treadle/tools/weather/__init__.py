"""`get_weather`, on Open-Meteo."""
