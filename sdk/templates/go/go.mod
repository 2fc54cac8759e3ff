module @PACKAGE@

go 1.19
