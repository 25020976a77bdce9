"""Search for training settings: python jobs/tune.py [CONFIG] [--set KEY=VALUE]."""

from default_config import run_command

if __name__ == "__main__":
    run_command("tune")
