services:
  base:
    image: base
    environment: [A=base, B=base]
    volumes: ["./near:/near"]
