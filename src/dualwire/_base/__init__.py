"""What every layer shares: errors, arrays, compiling, files and limits."""
