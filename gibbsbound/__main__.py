"""`python -m gibbsbound`."""

from gibbsbound.cli import run

if __name__ == "__main__":
    run()
