"""Everything that both the plant and the machine compute, so that what is judged at night is what runs."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads this once, when it is first imported
