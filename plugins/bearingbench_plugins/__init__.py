"""Every built-in plugin. They use the public API only, as a third party would."""
