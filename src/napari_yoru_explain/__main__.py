from napari_yoru_explain.cli import main

main()
