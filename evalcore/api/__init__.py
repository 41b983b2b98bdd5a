"""What `import evalcore` offers: the monitors' own code, on arrays, frames and files."""
