name: sweep
files: [build/sweep]
master:
  command: ./sweep
containers:
  - {cpus: 1, memory: 256M}
