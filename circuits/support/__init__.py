"""What every layer needs: settings, errors, files, numbers, compilation and counted cost."""
