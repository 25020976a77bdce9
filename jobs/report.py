"""The report, from what is stored: python jobs/report.py [CONFIG] [--set KEY=VALUE]."""

from default_config import run_command

if __name__ == "__main__":
    run_command("report")
