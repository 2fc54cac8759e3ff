# SPDX-License-Identifier: Apache-2.0
"""The same projects and steps on Docker Compose and on berth."""
