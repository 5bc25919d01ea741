---
namespace: gatehouse
name: core
version: 0.1.0
readme: README.md
authors:
  - The gatehouse.core maintainers
description: How a host is reached, whether it is the EC2 instance it should be, and what Vault holds for it
license:
  - GPL-3.0-or-later
tags: [aws, cloud, security, ssh, vault]
dependencies: {}
build_ignore:
  - ".*"
  - "*/__pycache__"
  - Makefile
  - demo
  - dist
  - pyproject.toml
  - tests
