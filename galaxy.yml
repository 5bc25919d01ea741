--- # noqa: galaxy[no-changelog] galaxy[no-repository]
# Only publishing on Galaxy needs a changelog and a repository.
namespace: gatehouse
name: core
version: 0.3.0
readme: README.md
authors:
  - The gatehouse.core maintainers
description: How a host is reached, whether it is the machine it should be, what Vault holds for it, and how to take that back
license:
  - GPL-3.0-or-later
tags: [aws, cloud, security, ssh, vault]
dependencies: {}
# ansible-galaxy does not read .gitignore, and also applies this list to `collection install .` in a used checkout.
build_ignore:
  - ".*"
  - "*/.*"
  - Makefile
  - context
  - demo
  - dist
  - execution-environment.yml
  - pyproject.toml
  - tests
  - venv*
