"""What every other package needs: errors, files, versioned formats, processes and the cache."""
