"""The geometry of the bearing that the simulators model."""

import bearingbench as bb

FAULT_ORDERS_6205 = bb.compute_fault_orders(
    element_count=9, element_diameter=7.94, pitch_diameter=39.04
)
