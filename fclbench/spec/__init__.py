"""What a run is: settings, scenario files and the plugin catalogue. Never imports torch."""
