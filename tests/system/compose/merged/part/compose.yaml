services:
  part:
    image: part
    volumes: ["./near:/near"]
