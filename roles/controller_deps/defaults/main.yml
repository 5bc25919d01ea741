---
controller_deps_packages:
  - hvac>=2.0.0
  - boto3>=1.34.0
controller_deps_requirements: ""
controller_deps_break_system_packages: false
