"""The explanation methods: occlusion and gradient maps."""
