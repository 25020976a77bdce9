"""cube-ray against the stock libraries, side by side. See docs/performance.md."""
