"""The tflite kind: profile TFLite models, or read profiles of them, and attribute the time to source layers."""
