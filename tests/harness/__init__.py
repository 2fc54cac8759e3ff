# SPDX-License-Identifier: Apache-2.0
"""What the system tests and the benchmarks share: real nodes and peers, each in a network namespace of its own."""
