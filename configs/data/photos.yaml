# The photos inside scikit-image's wheel.
name: photos
