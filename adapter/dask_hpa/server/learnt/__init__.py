"""What the policy learns of each group, and its usage and history, kept in ConfigMaps to outlive the process.

Losing any of it costs only efficiency and the record.
"""
