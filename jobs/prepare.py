"""Read the recordings: python jobs/prepare.py [CONFIG] [--set KEY=VALUE]."""

from default_config import run_command

if __name__ == "__main__":
    run_command("run", "--until", "prepare")
