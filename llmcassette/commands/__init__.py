"""The commands. Each is a module with a function `command`, or a folder with such a module."""

# By name, the module of each. Only the one that is named is loaded, but `--help` loads them all.
COMMANDS = {
    "accept": "accept",
    "carry": "carry.command",
    "check": "check",
    "convert": "convert",
    "diagnose": "diagnose",
    "diff": "diff",
    "init": "init",
    "merge": "merge",
    "migrate": "migrate.command",
    "mutate": "mutate.command",
    "prune": "prune",
    "record": "record",
    "reject": "reject",
    "run": "run",
    "serve": "serve",
    "show": "show",
    "stats": "stats",
    "trend": "trend.command",
    "upgrade": "upgrade.command",
}
