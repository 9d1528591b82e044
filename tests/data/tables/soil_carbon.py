import numpy as np
import xarray as xr

rng = np.random.default_rng(29)
lat = np.linspace(60, 62, 21)
lon = np.arange(10.0, 18.0)
density = xr.DataArray(rng.uniform(8, 30, (21, 8)), {"lat": lat.astype("float32"), "lon": lon})
cell_area = xr.DataArray(1.2e9 * np.cos(np.deg2rad(lat)), coords={"lat": lat})

stock = density * cell_area
total = stock.sum() / 1e12
print("carbon stock in Pg:", round(float(total), 3))
