"""The offline web app: its networks, its page, and the ways to a browser."""

# A browser keeps an installed app under its address, so the port stays the same, and away from other tools' ports.
DEFAULT_PORT = 8737
