name: napari-yoru-explain
display_name: YORU Explain
visibility: public
categories: [Visualization, Measurement, IO]
icon: napari_yoru_explain:icon.svg
contributions:
  commands:
    - id: napari-yoru-explain.widget
      title: Explain YORU detections
      python_name: napari_yoru_explain.viewer.widgets.dock:ExplainWidget
    - id: napari-yoru-explain.read
      title: Open a YORU project, video or run
      python_name: napari_yoru_explain.viewer.io.reader:get_reader
    - id: napari-yoru-explain.write_maps
      title: Save maps
      python_name: napari_yoru_explain.viewer.io.writers:write_maps
    - id: napari-yoru-explain.write_detections
      title: Save the detections of every frame
      python_name: napari_yoru_explain.viewer.io.writers:write_detections
    - id: napari-yoru-explain.write_run
      title: Save a run folder
      python_name: napari_yoru_explain.viewer.io.writers:write_run
    - id: napari-yoru-explain.sample
      title: Drawn flies
      python_name: napari_yoru_explain.viewer.demo:sample_data
  widgets:
    - command: napari-yoru-explain.widget
      display_name: Explain detections
  menus:
    napari/layers/measure:
      - command: napari-yoru-explain.widget
  readers:
    - command: napari-yoru-explain.read
      accepts_directories: true
      filename_patterns:
        ["*.yaml", "*.yml", "*.csv", "project.json", "manifest.json", "*.tif", "*.tiff", "*.npz",
         "*.mp4", "*.avi", "*.mov", "*.mkv", "*.m4v", "*.wmv", "*.mpg", "*.mpeg", "*.webm", "*.mts",
         "*.m2ts", "*.m2t", "*.ts", "*.mj2", "*.mxf", "*.dv", "*.flv", "*.3gp", "*.asf", "*.vob",
         "*.ogv", "*.y4m", "*.h264", "*.264", "*.h265", "*.265", "*.hevc", "*.mjpeg", "*.mjpg",
         "*.m2v"]
  # napari prefers the writer that takes the fewest kinds of layer. These take more than its own,
  # so that they are never the default for other people's layers.
  writers:
    - command: napari-yoru-explain.write_maps
      display_name: map stack
      layer_types: ["image+", "shapes*", "labels*"]
      filename_extensions: [".tif", ".tiff", ".npz"]
    - command: napari-yoru-explain.write_maps
      display_name: figure of this frame's map
      layer_types: ["image+", "shapes*", "labels*"]
      filename_extensions: [".png", ".svg", ".pdf"]
    - command: napari-yoru-explain.write_maps
      display_name: overlay video
      layer_types: ["image+", "shapes*", "labels*"]
      filename_extensions: [".mp4"]
    - command: napari-yoru-explain.write_detections
      display_name: detections of every frame
      layer_types: ["image*", "shapes*", "labels*"]
      filename_extensions: [".csv"]
    - command: napari-yoru-explain.write_run
      display_name: run folder
      layer_types: ["image*", "shapes*", "labels*", "points*", "vectors*"]
  sample_data:
    - command: napari-yoru-explain.sample
      key: flies
      display_name: Drawn flies
