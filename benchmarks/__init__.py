"""Speed, memory and quality, each as a comparison made in one run."""
